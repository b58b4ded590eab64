import os
import shutil

import pytest
import trustme

from support import tools


@pytest.fixture
def kit(model, bare_project):
    """A project with tools, which the test gives a Redis."""
    shutil.copy(tools.__file__, bare_project.folder / "kit.py")
    bare_project.configure('runtime.lease = "5s"\nagents.helper.tools = ["kit:act", "kit:hold"]')
    return bare_project


@pytest.fixture
def project(redis_server, kit):
    return kit


@pytest.fixture
def certificates(tmp_path_factory):
    """A folder with ca.pem, and own.pem: a key and its certificate for 127.0.0.1."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        folder / "own.pem"
    )
    os.environ.pop("SSL_CERT_FILE", None)
    return folder
