"""One folder or file for each method. A method imports the framework, which finds it through the registries."""
