defaults: [_terms, _self_]

terms:
  blank: {file: choice}
  constraint: {file: group_count}
  uniqueness: null
