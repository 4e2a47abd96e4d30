import { expect, test } from 'vitest';
import { HostRules, parseAuthority } from './hosts.js';

const allows = (entry: string, asked: string) => {
  const authority = parseAuthority(asked);
  return authority !== undefined && new HostRules([entry], false).names(authority.host, authority.port);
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
])('the host %j is refused with its cause', (host, cause) => expect(() => new HostRules([host], false)).toThrow(cause));

const INWARD = ['127.0.0.1', '0.0.0.0', '169.254.1.1', '::1', '::', 'fe80::1'];
const PRIVATE = ['10.1.2.3', '100.64.0.1', 'fd00::1'];

async function reachable(addresses: string[], rulesFor: (address: string) => HostRules) {
  const reasons = await Promise.all(addresses.map((address) => rulesFor(address).whyClosed('name.test', address, 80)));
  return addresses.filter((_, index) => reasons[index] === undefined);
}

test('a listed name may lead to an address that is not public only if that is listed too', async () => {
  const all = [...INWARD, ...PRIVATE];
  const listing = (entry: string) => () => new HostRules([entry], false);
  expect(await reachable([...all, '::ffff:127.0.0.1', '11.0.0.2'], listing('name.test'))).toEqual(['11.0.0.2']);
  expect(await reachable(all, (address) => new HostRules([address], false))).toEqual(all);
  expect(await reachable(all, listing('localhost'))).toEqual(['127.0.0.1', '::1']);
  expect(await reachable(all, listing('10.1.2.3:81'))).toEqual([]);
});

test('with outside hosts open, a name may lead to a private network but not inward', async () => {
  const all = [...INWARD, 'fd00:ec2::254', ...PRIVATE];
  expect(await reachable(all, () => new HostRules(['name.test'], true))).toEqual(PRIVATE);
});
