// Loaded with --require, it resolves every name under .test to loopback, so that no test needs a name server.
const dns = require('node:dns');

const { lookup } = dns;
dns.lookup = (name, ...rest) => lookup(name.endsWith('.test') ? '127.0.0.1' : name, ...rest);
