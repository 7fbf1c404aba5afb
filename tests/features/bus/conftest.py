from tests.support.brokers import broker, mosquitto, nats_server

__all__ = ["broker", "mosquitto", "nats_server"]
