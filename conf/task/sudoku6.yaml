name: sudoku
box_height: 2
box_width: 3
