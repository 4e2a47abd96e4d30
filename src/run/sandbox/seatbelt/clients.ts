// Java and ssh heed neither $HOME nor the proxy variables, and macOS can't redirect their connections.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Not `nc -X connect`, of which some versions take only an HTTP/1.0 answer. */
const TUNNEL = String.raw`exec 3<>"/dev/tcp/$1/$2" || exit
case $3 in *:*) to="[$3]:$4" ;; *) to="$3:$4" ;; esac
printf 'CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n' "$to" "$to" >&3
read -r _ status _ <&3
while read -r line <&3 && [ -n "$line" ] && [ "$line" != $'\r' ]; do :; done
[ "$status" = 200 ] || { cat <&3 >&2; exit 1; }
cat <&0 >&3 &
exec cat <&3
`;

/** The variables to add to `env` for them. A script that they need is written into `directory`. */
export function clientVariables(
  env: NodeJS.ProcessEnv,
  proxyUrl: string | undefined,
  directory: string,
): Record<string, string> {
  const proxy = proxyUrl === undefined ? undefined : new URL(proxyUrl);
  const properties = {
    'user.home': env.HOME,
    'java.io.tmpdir': env.TMPDIR,
    ...(proxy && {
      'http.proxyHost': proxy.hostname,
      'http.proxyPort': proxy.port,
      'https.proxyHost': proxy.hostname,
      'https.proxyPort': proxy.port,
      // Maven's own client.
      'aether.connector.http.useSystemProperties': 'true',
      // To Seatbelt, ::ffff:127.0.0.1 is not localhost.
      'java.net.preferIPv4Stack': 'true',
    }),
  };
  // Java has no escapes here, but joins quoted pieces as a shell does.
  const quoted = (text: string): string => (/[\s'"]/.test(text) ? `"${text.replaceAll('"', `"'"'"`)}"` : text);
  const options = Object.entries(properties).flatMap(([name, value]) => (value ? `-D${name}=${quoted(value)}` : []));
  const java = { JAVA_TOOL_OPTIONS: [env.JAVA_TOOL_OPTIONS ?? [], options].flat().join(' ') };
  if (!proxy || (env.GIT_SSH && !env.GIT_SSH_COMMAND)) return java;

  const script = join(directory, 'ssh-tunnel');
  writeFileSync(script, TUNNEL);
  const ssh = [
    env.GIT_SSH_COMMAND || 'ssh',
    `-o 'ProxyCommand=/bin/bash ${script} ${proxy.hostname} ${proxy.port} %h %p'`,
    String.raw`-o "UserKnownHostsFile=\"$HOME/.ssh/known_hosts\""`,
  ];
  return { ...java, GIT_SSH_COMMAND: ssh.join(' ') };
}
