import { statSync } from 'node:fs';
import { SluiceError } from '../../../base/errors.js';

export const PERL = '/usr/bin/perl';
/** What a process is called until it has become the command. */
export const LAUNCHER_NAMES: readonly string[] = ['bwrap', 'env', 'setpriv', 'sluice-start'];

// A Landlock domain has to be entered by the very thread that runs the command. Neither bubblewrap nor Node's spawn
// can do that, and Perl does it in a millisecond. 444 and 446 are landlock_create_ruleset and landlock_restrict_self;
// the ruleset handles nothing but LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET, which came with version 6.
const SCRIPT = `delete $ENV{PERL_SKIP_LOCALE_INIT};
if (syscall(444, 0, 0, 1) >= 6) {
  my $scope = pack 'L6', 0, 0, 0, 0, 1, 0;
  my $ruleset = syscall 444, $scope, 24, 0;
  if ($ruleset < 0 || syscall(446, $ruleset, 0) < 0) {
    print STDERR "sluice: Abstract sockets could not be blocked: $!\\n";
    exit 125;
  }
}
$SIG{$_} = 'DEFAULT' for split /,/, shift;
exec { $ARGV[0] } @ARGV;
exit($! == 2 ? 127 : 126);`;

/** close_range(2), for what this process inherited beyond the standard streams. */
const CLOSE_OTHERS = 'syscall 436, 3, 2**31 - 1, 0;';

const SYSTEM_CALLS: Partial<Record<NodeJS.Architecture, { sendmsg: number; prctl: number }>> = {
  x64: { sendmsg: 46, prctl: 157 },
  arm64: { sendmsg: 211, prctl: 167 },
  riscv64: { sendmsg: 211, prctl: 167 },
};

/**
 * Speaks to Sluice on descriptor 6, with SCM_RIGHTS. It first sends the network's counters. Each request is three bytes:
 * a socket's family, type and protocol, or with family 0 the word to start. The type then says whether a copy must stay
 * to answer more. That copy is an orphan outside the command's process group, and can't be traced.
 */
function handOutSockets(): string {
  const calls = SYSTEM_CALLS[process.arch];
  if (!calls) {
    const cause = `Sluice has no network of its own on ${process.arch} processors.`;
    throw new SluiceError('no-sandbox', cause, 'Use --net host or --net none.');
  }
  return `open my $line, '+<&=', 6 or exit 125;
sub hand_out {
  my ($byte, $rights) = ('.', pack 'Q i i i x4', 20, 1, 1, $_[0]);
  my $data = pack 'P Q', $byte, 1;
  my $message = pack 'x16 P Q P Q x8', $data, 1, $rights, defined $_[0] ? 24 : 0;
  syscall ${calls.sendmsg}, 6, $message, 0x4000;
}
sub serve {
  while (sysread($line, my $request, 3) == 3) {
    my ($family, $type, $protocol) = unpack 'C3', $request;
    return $type if !$family;
    socket my $socket, $family, $type, $protocol;
    hand_out fileno $socket;
  }
  exit 125;
}
open my $counters, '<', '/proc/net/snmp' or exit 125;
hand_out fileno $counters;
close $counters;
if (serve) {
  if (!(fork // exit 125)) {
    exit if fork;
    $0 = 'sluice-network';
    setpgrp; chdir '/'; syscall ${calls.prctl}, 4, 0;
    close $_ for STDIN, STDOUT, STDERR;
    serve while 1;
  }
  wait;
}
close $line;`;
}

/** Without this, Perl complains of a locale that is not installed. The script unsets it again. */
export const LAUNCHER_ENV = { PERL_SKIP_LOCALE_INIT: '1' };

export const hasPerl = (): boolean => statSync(PERL, { throwIfNoEntry: false })?.isFile() === true;

/**
 * The last step inside the sandbox, which becomes `command`, or exits silently with 126 or 127 if it can't.
 * `ignored` are signals that the command must get back.
 */
export function withLauncher(
  command: readonly string[],
  ignored: readonly string[],
  { handsOutSockets, closesOthers }: { handsOutSockets: boolean; closesOthers: boolean },
): string[] {
  const steps = [handsOutSockets && handOutSockets(), closesOthers && CLOSE_OTHERS, SCRIPT].filter(Boolean);
  const script = ["$0 = 'sluice-start'; $SIG{__WARN__} = sub {};", ...steps].join('\n');
  // With -t, Perl ignores PERL5OPT and PERL5LIB.
  return [PERL, '-t', '-e', script, ignored.join(',').replaceAll('SIG', ''), ...command];
}
