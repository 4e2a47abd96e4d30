import { expect, test } from 'vitest';
import { AllowedHosts, parseAuthority } from './hosts.js';

const allows = (entry: string, asked: string) => {
  const authority = parseAuthority(asked);
  return authority !== undefined && new AllowedHosts([entry]).allows(authority.host, authority.port);
};

test.each([
  ['example.com', 'example.com:443'],
  [' Example.COM. ', 'example.com:22'],
  ['example.com:443', 'EXAMPLE.com.:443'],
  ['example.com:80', 'example.com:80'],
  ['*.example.com', 'a.b.example.com:443'],
  ['bücher.example', 'xn--bcher-kva.example:443'],
  ['192.0.2.1:5432', '[::ffff:192.0.2.1]:5432'],
  ['2001:db8::1', '[2001:DB8:0::1]:443'],
  ['[2001:db8::1]:443', '[2001:db8::1]:443'],
])('%j allows %s', (entry, asked) => expect(allows(entry, asked)).toBe(true));

test.each([
  ['example.com', 'www.example.com:443'],
  ['example.com', 'example.com.other.test:443'],
  ['example.com', 'example.com@other.test:443'],
  ['example.com:80', 'example.com:443'],
  ['*.example.com', 'example.com:443'],
  ['*.example.com', 'notexample.com:443'],
  ['*.example.com', 'other.test\0.example.com:443'],
  ['*.example.com', 'other.test#.example.com:443'],
])('%j does not allow %j', (entry, asked) => expect(allows(entry, asked)).toBe(false));

test.each([
  ['https://example.com/path', 'it is a URL'],
  ['*', 'every host'],
  ['a.test,b.test', 'a list'],
  ['192.0.2.0/24', 'ranges'],
  ['010.0.0.1', 'ambiguous'],
  ['8080', 'ambiguous'],
  ...['', 'a..b', 'a.*.b', '.a.test', 'a.test:0', 'a.test:65536', 'a.test:x'].map((host) => [host, 'not a name']),
])('the host %j is refused with its cause', (host, cause) => expect(() => new AllowedHosts([host])).toThrow(cause));

test('a name may lead to an address that is not public only if that was allowed too', () => {
  const mayLeadTo = (address: string, ...entries: string[]) => new AllowedHosts(entries).allowsResolved(address, 80);
  const inward = ['127.0.0.1', '0.0.0.0', '10.1.2.3', '169.254.1.1', '100.64.0.1', '::1', '::', 'fe80::1', 'fd00::1'];
  expect([...inward, '::ffff:127.0.0.1'].filter((address) => mayLeadTo(address))).toEqual([]);
  expect(inward.filter((address) => mayLeadTo(address, address))).toEqual(inward);
  expect(inward.filter((address) => mayLeadTo(address, 'localhost'))).toEqual(['127.0.0.1', '::1']);
  expect(mayLeadTo('10.1.2.3', '10.1.2.3:81')).toBe(false);
  expect(mayLeadTo('93.184.215.14')).toBe(true);
});
