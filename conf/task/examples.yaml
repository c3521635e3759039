# Valid rows of anything. The data gives the size and the alphabet.
name: examples
columns: 0  # of a picture; 0 chooses
