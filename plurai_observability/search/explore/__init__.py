"""`plurai explore`: breaks the calls that an agent made, and looks at how it copes."""
