name: queens
