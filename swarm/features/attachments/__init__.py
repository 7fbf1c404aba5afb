"""Opening the files that come with a task or a steer, and describing images to a model that cannot see them."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__)
