"""Reviews and questions: workers examine the code, and then vote on each other's findings."""
