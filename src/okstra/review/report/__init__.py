"""What a report says about findings, votes and coverage."""
