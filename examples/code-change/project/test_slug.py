import unittest

from slug import slug


class SlugTest(unittest.TestCase):
    def test_words_are_joined_by_hyphens(self):
        self.assertEqual(slug("Hello World"), "hello-world")

    def test_punctuation_is_dropped(self):  # fails until the change is made
        self.assertEqual(slug("Hello, World!"), "hello-world")
