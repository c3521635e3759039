steps: 16
