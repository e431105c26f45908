import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/**
 * Makes an authority in a folder, and has it sign a server (localhost, *.kafka.test and 127.0.0.1) and a client. It returns
 * the paths of their PEM files: { ca, server: { cert, key }, client: { cert, key } }. The keys are PKCS #8, which Kafka
 * reads too.
 */
export function makeCertificates(folder) {
  mkdirSync(folder, { recursive: true });
  const openssl = (line) => execFileSync('openssl', line.split(' '), { cwd: folder, stdio: 'pipe' });
  const request = (name) => {
    openssl(
      `genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -pkeyopt ec_param_enc:named_curve -out ${name}.key`,
    );
    openssl(`req -new -key ${name}.key -subj /CN=freshet-test-${name} -out ${name}.csr`);
  };
  const sign = (name, signer, extensions) => {
    request(name);
    writeFileSync(join(folder, `${name}.ext`), extensions);
    openssl(`x509 -req -in ${name}.csr ${signer} -days 2 -sha256 -extfile ${name}.ext -out ${name}.pem`);
    return { cert: join(folder, `${name}.pem`), key: join(folder, `${name}.key`) };
  };
  const byAuthority = '-CA ca.pem -CAkey ca.key -CAcreateserial';
  return {
    ca: sign('ca', '-signkey ca.key', 'basicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign\n').cert,
    server: sign('server', byAuthority, 'subjectAltName=DNS:localhost,DNS:*.kafka.test,IP:127.0.0.1\n'),
    client: sign('client', byAuthority, 'extendedKeyUsage=clientAuth\n'),
  };
}
