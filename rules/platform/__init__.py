"""Everything that differs between Linux and macOS. No other code asks which system it runs on."""
