"""Small helpers that know nothing of agents. The child imports some of them."""
