# Questions and answers of any size, from a file.
name: records
checker: null  # a plugin's task, whose `check(question, answer)` says what is right
