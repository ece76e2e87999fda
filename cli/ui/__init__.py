"""What the operator's commands share: options, questions and output."""
