// The guide to coding agents, with a script in each agent's place. test/agents/ runs the real ones.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { makeHome } from '../support/home.js';
import { filledIn, runShell, testOf } from './examples.js';

/** Takes three prompts, each of which adds a file. If it has a conversation already, it only prints that. */
const STAND_IN = `#!/bin/bash
name=$(basename "$0"); talk=~/.$name/talk
if [ -e "$talk" ]; then echo "$name $* after $(paste -sd, "$talk")"; exit; fi
hook() { perl ~/.sluice-hook "$1" <<< "$2"; }
for n in 1 2 3; do
  hook prompt '{"prompt": "step '$n'"}'
  hook tool '{"tool_name": "Bash", "tool_input": {"command": "write '$n'"}}'
  echo $n > src/$name-$n; echo $n >> "$talk"
  hook stop '{}'
done`;
const CHECKOUT = 'git init -qb main; git add .; git commit -qm first';
const FIRST_RUN = `${CHECKOUT}; sluice run --session fix -- claude`;

function withAgents(files = {}) {
  const { project } = makeHome(files, { 'src/a.ts': 'old\n' });
  for (const name of ['claude', 'codex', 'helper'])
    writeFileSync(join(project.root, 'bin', name), STAND_IN, { mode: 0o755 });
  return project;
}

testOf(
  ['coding-agents#From the install to a pull request'],
  "an agent's work reaches the remote on a branch, and the checkout stays as it was",
  async ([code]) => {
    const before = `${CHECKOUT}; git init -q --bare ../origin; git remote add origin ../origin
      gh() { git -C ../origin diff --name-only "$4~" "$4"; }`;
    expect(await runShell(withAgents(), before, code, 'ls src')).toMatch(
      /step 3.*\+3\n.*Made the branch fix.*\nsrc\/claude-1\nsrc\/claude-2\nsrc\/claude-3\na\.ts\n$/s,
    );
  },
);

testOf(['coding-agents#Two agents side by side'], 'two agents run at once, and both are applied', async ([code]) => {
  const atOnce = filledIn(code, { '# in one terminal': '& first=$!', '# in another': '; wait $first' });
  const printed = await runShell(withAgents(), CHECKOUT, atOnce, 'echo src/*-3');
  for (const line of [/^api .*claude.*step 3/m, /^docs .*codex.*step 3/m, /^src\/claude-3 src\/codex-3$/m])
    expect(printed).toMatch(line);
});

testOf(['coding-agents#Resume'], 'each way to resume finds the conversation', async ([code]) => {
  const printed = await runShell(withAgents(), FIRST_RUN, filledIn(code, { '-- bash': "-- bash <<< 'echo shell'" }));
  expect(printed).toBe(
    `${'claude --continue after 1,2,3\n'.repeat(2)}claude --continue --verbose after 1,2,3\nshell\n`,
  );
});

testOf(
  ['coding-agents#See what it did', 'coding-agents#Undo a prompt'],
  'prompts are listed, compared, forked and taken back',
  async ([look, undo]) => {
    const printed = await runShell(withAgents(), FIRST_RUN, look, undo, 'sluice diff fix; sluice diff retry');
    expect(printed).toMatch(/prompt-3: step 3\n.* Bash .*write 3\n/);
    expect(printed).toMatch(
      /create +\/src\/claude-1.*\nA f \/src\/claude-2\nA f \/src\/claude-3\nForked.*Took back in fix: prompt-3.*\nNo changes\nA f \/src\/claude-1\n$/s,
    );
  },
);

testOf(
  ['coding-agents#A profile of your own'],
  "the page's profile gives an agent its login, its hooks and its conversation",
  async ([profile]) => {
    const project = withAgents({ '.config/sluice/agents/helper.json': profile, '.helper/login.json': 'login\n' });
    const script = `sluice run -- helper; sluice run --continue; sluice undo
      sluice run --continue --agent helper -- sh -c 'cat ~/.helper/login.json ~/.helper/settings.json'`;
    expect(await runShell(project, script)).toMatch(
      /^helper --continue after 1,2,3\nTook back.*\nlogin\n.*UserPromptSubmit.*sluice-hook/s,
    );
  },
);
