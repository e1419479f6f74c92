"""The parts of scripts/validate. Each module's `compare(program)` puts the model beside published tables."""
