name: sudoku
box_height: 5
box_width: 5
