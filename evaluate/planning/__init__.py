"""Look-ahead trees and Monte Carlo tree search on a known system."""
