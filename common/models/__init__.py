"""Loading models, and running them on a prompt that many responses share."""
