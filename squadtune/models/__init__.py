"""The parts of the models, and the readers made from them."""
