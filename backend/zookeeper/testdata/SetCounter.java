import java.io.File;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.zookeeper.server.DataTree;
import org.apache.zookeeper.server.persistence.FileTxnSnapLog;

/** Usage: SetCounter DATADIR VALUE PATH... Sets the next sequence numbers in a stopped server's data. */
public class SetCounter {
    public static void main(String[] args) throws Exception {
        File dir = new File(args[0]);
        FileTxnSnapLog store = new FileTxnSnapLog(dir, dir);
        DataTree tree = new DataTree();
        ConcurrentHashMap<Long, Integer> sessions = new ConcurrentHashMap<>();
        store.restore(tree, sessions, (header, txn, digest) -> {});
        for (int i = 2; i < args.length; i++) {
            tree.setCversionPzxid(args[i], Integer.parseInt(args[1]), tree.lastProcessedZxid);
        }
        store.save(tree, sessions, true);
        store.close();
    }
}
