# metrics.csv is always written.
{}
