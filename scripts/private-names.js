// A bundler plugin that gives classes' private members short names, which a minifier can't know to be safe.
import { transformSync } from 'esbuild';
import { parseAst } from 'rolldown/parseAst';

function nodesIn(node, nodes = []) {
  if (node.type) nodes.push(node);
  for (const child of Object.values(node)) if (child && typeof child === 'object') nodesIn(child, nodes);
  return nodes;
}

const classesIn = (program) => nodesIn(program).filter(({ type }) => type === 'ClassBody');

const privateNamesOf = (body) =>
  nodesIn(body)
    .filter(({ accessibility }) => accessibility === 'private')
    .map(({ key, parameter }) => (key ?? parameter.left ?? parameter).name);

/** The places that name these members. A member is left alone if the class may reach it by other than `this.name`. */
function placesIn(body, names) {
  const places = body.body.flatMap(({ key }) => (key?.type === 'Identifier' ? [key] : []));
  const doubtful = new Set(['constructor']);
  for (const node of nodesIn(body)) {
    if (node.type === 'ObjectPattern') for (const { key } of node.properties) doubtful.add(key?.name);
    if (node.type !== 'MemberExpression') continue;
    if (node.object.type === 'ThisExpression' && !node.computed) places.push(node.property);
    else doubtful.add(node.computed ? node.property.value : node.property.name);
  }
  return places.filter(({ type, name }) => type === 'Identifier' && names.includes(name) && !doubtful.has(name));
}

export function shortPrivateNames() {
  return {
    transform(source, id) {
      if (!id.endsWith('.ts') || !source.includes('private ')) return null;
      const typed = classesIn(parseAst(source, { lang: 'ts' }));
      let { code } = transformSync(source, { loader: 'ts' });
      const places = classesIn(parseAst(code)).flatMap((body, i) => placesIn(body, privateNamesOf(typed[i])));
      // A name with # belongs to its class alone, so the minifier shortens it.
      for (const { start } of places.sort((a, b) => b.start - a.start))
        code = `${code.slice(0, start)}#${code.slice(start)}`;
      return code;
    },
  };
}
