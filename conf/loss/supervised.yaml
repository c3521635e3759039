# Cross-entropy on the blank cells alone.
defaults: [_terms, _self_]
