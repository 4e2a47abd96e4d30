import { statSync } from 'node:fs';

export const PERL = '/usr/bin/perl';
/** What a process is called until it has become the command. */
export const LAUNCHER_NAMES: readonly string[] = ['bwrap', 'env', 'setpriv', 'sluice-start'];

// A Landlock domain has to be entered by the very thread that runs the command. Neither bubblewrap nor Node's spawn
// can do that, and Perl does it in a millisecond. 444 and 446 are landlock_create_ruleset and landlock_restrict_self;
// the ruleset handles nothing but LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET, which came with version 6.
const SCRIPT = `$0 = 'sluice-start';
$SIG{__WARN__} = sub {};
delete $ENV{PERL_SKIP_LOCALE_INIT};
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

/** Without this, Perl complains of a locale that is not installed. The script unsets it again. */
export const LAUNCHER_ENV = { PERL_SKIP_LOCALE_INIT: '1' };

export const hasPerl = (): boolean => statSync(PERL, { throwIfNoEntry: false })?.isFile() === true;

/**
 * The last step inside the sandbox, which becomes `command`, or exits silently with 126 or 127 if it can't.
 * `ignored` are signals that the command must get back.
 */
export function withLauncher(command: readonly string[], ignored: readonly string[], isChannel: boolean): string[] {
  const script = isChannel ? `${CLOSE_OTHERS}\n${SCRIPT}` : SCRIPT;
  // With -t, Perl ignores PERL5OPT and PERL5LIB.
  return [PERL, '-t', '-e', script, ignored.join(',').replaceAll('SIG', ''), ...command];
}
