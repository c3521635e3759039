"""`relations` for valid rows: rules that count symbols, and the habits that choose among the rows that fit."""
