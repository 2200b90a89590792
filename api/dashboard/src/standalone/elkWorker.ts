// Stands in for the address of the layout worker, which the dashboard loads from the server.
import source from "elkjs/lib/elk-worker.min.js?raw";

export default URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
