name: sudoku
box_height: 3
box_width: 3
