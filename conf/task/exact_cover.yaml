name: exact_cover
