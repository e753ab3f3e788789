"""What a submission must satisfy beyond the contract. No torch."""
