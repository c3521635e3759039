name: sat
