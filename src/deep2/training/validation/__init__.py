"""How a model does on the validation videos, during training and at its end."""
