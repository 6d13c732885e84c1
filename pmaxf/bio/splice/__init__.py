"""Acceptor splice sites: windows around an AG, their features, and the classifier that scores them."""
