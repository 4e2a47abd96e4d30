import { Api } from '../api.js';
import type { Gateway } from '../gateway.js';
import { addUploadRoutes } from '../uploads/routes.js';
import { addBlobRoutes } from './blob.js';
import { addEventRoutes } from './event.js';
import { addExtractRoutes } from './extract.js';
import { addFileRoutes } from './file.js';
import { addInjectRoutes } from './inject.js';
import { addLockRoutes } from './lock.js';
import { addMcpRoutes } from './mcp.js';
import { addOpRoutes } from './op.js';
import { addApprovalRoutes, addAuditRoutes, addSnapshotRoutes } from './owner.js';
import { addKeyRoutes, addToolCallRoutes } from './record.js';
import { addServiceRoutes } from './service.js';
import { addTokenRoutes } from './token.js';
import { addWorkspaceRoutes } from './workspace.js';

export function buildApi(gateway: Gateway): Api {
  const api = new Api(gateway);
  addServiceRoutes(api, gateway);
  addWorkspaceRoutes(api);
  addTokenRoutes(api);
  addFileRoutes(api);
  addOpRoutes(api);
  addKeyRoutes(api);
  addToolCallRoutes(api);
  addSnapshotRoutes(api);
  addAuditRoutes(api);
  addApprovalRoutes(api);
  addLockRoutes(api);
  addEventRoutes(api, gateway);
  addMcpRoutes(api);
  addUploadRoutes(api);
  addBlobRoutes(api, gateway);
  addInjectRoutes(api);
  addExtractRoutes(api);
  return api;
}
