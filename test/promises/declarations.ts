// The types that a user's program can reach from the package's entry points, read from the built declarations.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseSync } from 'vite';

const modules = new Map();

function moduleAt(file) {
  if (modules.has(file)) return modules.get(file);
  const source = readFileSync(file, 'utf8');
  const module = { source, declared: new Map(), linked: new Map(), exported: new Map() };
  modules.set(file, module);
  for (const statement of parseSync(file, source).program.body) {
    const isOurs = statement.source?.value.startsWith('.');
    const from = isOurs && join(dirname(file), statement.source.value.replace(/\.js$/, '.d.ts'));
    if (from && statement.type === 'ExportAllDeclaration')
      for (const name of moduleAt(from).exported.keys()) module.exported.set(name, [from, name]);
    for (const { type, local, imported, exported } of statement.specifiers ?? []) {
      if (type === 'ExportSpecifier') module.exported.set(exported.name, [from || file, local.name]);
      else if (from) module.linked.set(local.name, [from, imported?.name]);
    }
    const node = statement.declaration ?? statement;
    const name = (node.declarations?.[0] ?? node).id?.name;
    if (!name) continue;
    module.declared.set(name, [...(module.declared.get(name) ?? []), node]);
    if (statement.declaration) module.exported.set(name, [file, name]);
  }
  return module;
}

/** Follows imports and exports to the file that declares a name. `a.B` is B of the namespace a. */
function declarationOf(file, name) {
  const { declared, linked, exported } = moduleAt(file);
  const [first, member] = name.split('.');
  if (declared.has(first)) return { file, name: first };
  const [from, there] = linked.get(first) ?? exported.get(first) ?? [];
  return from && (from !== file || there !== first) && (there ?? member)
    ? declarationOf(from, there ?? member)
    : undefined;
}

const isPublic = ({ accessibility, key }) => !accessibility && key?.type !== 'PrivateIdentifier';

/** A line for each member, so that a change shows as one line. */
function linesOf({ file, name }) {
  const { source, declared } = moduleAt(file);
  const text = (start, end) =>
    source
      .slice(start, end)
      .replace(/\/\*.*?\*\//gs, '')
      .replace(/\s+/g, ' ')
      .replace(/^declare |[; ]+$/g, '');
  return declared.get(name).flatMap(({ start, end, body }) => {
    if (!body?.body) return [text(start, end)];
    // The faces are made by a workspace, from parts that no user has.
    const members = body.body.filter((member) => isPublic(member) && !/\(actor: /.test(text(member.start, member.end)));
    return [text(start, body.start), ...members.map((member) => `  ${text(member.start, member.end)}`)];
  });
}

export function describeTypes(root) {
  const { exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const found = new Map();
  const visit = (declaration) => {
    const key = declaration && `${declaration.name} ${declaration.file}`;
    if (!declaration || found.has(key)) return;
    const lines = linesOf(declaration).join('\n');
    found.set(key, `${declaration.name}\0${lines}`);
    for (const [word] of lines.matchAll(/\b(\w+\.)?[A-Z]\w+/g)) visit(declarationOf(declaration.file, word));
  };
  const entries = Object.entries(exports).flatMap(([subpath, target]) =>
    [['', target], ...Object.entries(target)]
      .filter(([, { types }]) => types)
      .map(([condition, { types }]) => {
        const file = join(root, types);
        const names = [...moduleAt(file).exported.keys()].sort();
        for (const name of names) visit(declarationOf(file, name));
        return [`sluicefs${subpath.slice(1)} ${condition}`.trim(), ...names.map((name) => `  ${name}`)].join('\n');
      }),
  );
  return [...entries, ...[...found.values()].sort().map((entry) => entry.split('\0')[1])].join('\n\n').concat('\n');
}
