import pytest

from support.project import TOKEN
from wakeloop import Client


@pytest.fixture
def client_of():
    clients = []

    def make(api, token=TOKEN, **options):
        clients.append(Client(str(api.base_url), token, **options))
        return clients[-1]

    yield make
    for client in clients:
        client.close()
