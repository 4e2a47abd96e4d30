// A program written against a release keeps working. So a line of these reports may be added or widened, never lost:
// after an addition, run this file with `-u`.
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { buildProgram } from '../../src/cli/program.js';
import { Workspace } from '../../src/index.js';
import { toolsFor } from '../../src/integrations/tools/toolset.js';
import { caller, testGateway } from '../support/gateway.js';
import { describeTypes } from './declarations.js';

const report = (lines) => `${lines.join('\n')}\n`;
const indented = (lines) => lines.toSorted().map((line) => `  ${line}`);
const fields = ({ properties = {}, required = [] } = {}) =>
  Object.keys(properties).map((name) => (required.includes(name) ? name : `${name}?`));

test('the exports and their types are as reported', async () => {
  await expect(describeTypes(fileURLToPath(new URL('../..', import.meta.url)))).toMatchFileSnapshot('types.txt');
});

test('the commands and their flags are as reported', async () => {
  const choices = ({ argChoices }) => (argChoices ? ` ${argChoices.join('|')}` : '');
  const describe = (command, path) => [
    [
      path,
      ...command.registeredArguments.map(
        (each) => `${each.name()}${each.variadic ? '...' : ''}${each.required ? '' : '?'}${choices(each)}`,
      ),
    ].join(' '),
    ...indented(command.aliases().map((alias) => `also ${alias}`)),
    ...indented(
      command.options.map((option) => `${option.flags}${choices(option)}${option.mandatory ? ' (required)' : ''}`),
    ),
    ...command.commands
      .toSorted((a, b) => a.name().localeCompare(b.name(), 'en'))
      .flatMap((below) => describe(below, `${path} ${below.name()}`)),
  ];
  await expect(report(describe(buildProgram(), 'sluice'))).toMatchFileSnapshot('commands.txt');
});

test("the gateway's routes are as reported", async () => {
  const { paths, components } = (await caller((await testGateway()).url).get('/openapi.json')).json;
  const resolved = (schema) => components.schemas[schema?.$ref?.split('/').at(-1)] ?? schema;
  const routes = Object.keys(paths)
    .sort()
    .flatMap((path) =>
      Object.entries(paths[path]).flatMap(([method, { parameters = [], requestBody }]) => [
        `${method.toUpperCase()} ${path}`,
        ...indented([
          ...parameters
            .filter((each) => each.in !== 'path')
            .map((each) => `${each.in} ${each.name}${each.required ? '' : '?'}`),
          ...fields(resolved(requestBody?.content['application/json']?.schema)).map((name) => `body ${name}`),
        ]),
      ]),
    );
  await expect(report(routes)).toMatchFileSnapshot('routes.txt');
});

test("a model's tools are as reported", async () => {
  await using workspace = await Workspace.open({ path: ':memory:', base: import.meta.dirname });
  const tools = toolsFor(workspace).flatMap(({ name, input }) => [
    name,
    ...indented(fields(z.toJSONSchema(input, { io: 'input' }))),
  ]);
  await expect(report(tools)).toMatchFileSnapshot('tools.txt');
});
