name: killer
