# Questions and answers from a file, with no rules. The data gives the sizes and the alphabet.
name: table
columns: 0  # of a picture; 0 chooses
