"""`okstra ask`: an answer to a question about the project, from claims that were put to the test.

It takes the citation checks and the votes from `review`.
"""
