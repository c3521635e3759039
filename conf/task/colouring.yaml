name: colouring
colours: null  # null: from 3 to 12
