"""What a message, receipt, limit and refusal are. No I/O; standard library only; Python 3.9."""
