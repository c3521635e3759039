"""`relations` for questions and answers: the question gives the couplings, and the search descends their energy."""
