"""The cutaway view: confidence, alternatives, candidates and the inspector."""
