"""Self-signed certificates, each its own authority."""

import subprocess
from pathlib import Path


def make_certificate(folder: Path, name: str, host: str) -> tuple[Path, Path]:
    """Gives the certificate and its key. `host` is as in subjectAltName: DNS:NAME or IP:ADDRESS."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", f"/CN={name}", "-addext", f"subjectAltName={host}", "-keyout", key, "-out", certificate],
                   check=True, capture_output=True)
    return certificate, key
