name: sudoku
box_height: 4
box_width: 4
