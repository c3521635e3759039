defaults: [_common, _self_]

name: file
path: null
offset: 0
skip_bad_rows: false
val_path: null
test_path: null
blank: null  # of a table: a further mark for a hidden cell
header: null  # of a table: whether its first row names the columns; null finds out
columns: null  # of a table: those to read, by name or by number from 1
question: null  # of a table: the columns of the question, by name, pattern or number
answer: null
encoding: null  # null guesses, and says so unless it is UTF-8
